#include "gate/http/exchange.h"

struct exchange *exchange_new(struct event *connection_due)
{
    struct exchange *exchange = NEW_WITH(struct exchange, .connection_due = connection_due);

    message_init(&exchange->request);
    message_init(&exchange->reply);
    return exchange;
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    if (exchange->on_close)
        exchange->on_close(exchange->arg);
    if (exchange->tunnel)
        bufferevent_free(exchange->tunnel);
    message_free(&exchange->request);
    message_free(&exchange->reply);
    free(exchange);
}

void exchange_tell_connection(const struct exchange *exchange)
{
    event_active(exchange->connection_due, 0, 0);
}

void exchange_tell_handler(const struct exchange *exchange)
{
    if (exchange->handler_due)
        event_active(exchange->handler_due, 0, 0);
}

void exchange_pace(struct bufferevent *stream)
{
    bool is_reading = bufferevent_get_enabled(stream) & EV_READ;
    bool has_room = evbuffer_get_length(bufferevent_get_input(stream)) < MESSAGE_WINDOW;

    if (has_room && !is_reading)
        bufferevent_enable(stream, EV_READ);
    else if (is_reading && !has_room)
        bufferevent_disable(stream, EV_READ);
}
