
bool cache_event_changed_any(const struct cache_event *event, const char *paths)
{
    for (const char *path; (path = text_next(&paths, ' '));)
        if (cache_event_changed(event, path))
            return true;
    return false;
}
