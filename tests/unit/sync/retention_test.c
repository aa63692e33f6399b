/* What becomes of the data behind claims and snapshots. The tests play the host. */
#include "support/sync_fixture.h"

#define WISH "'accessModes':['ReadWriteOnce'],'resources':{'requests':{'storage':'1Gi'}}"
#define POLICY "spec.persistentVolumeReclaimPolicy"
#define CLAIM_NAME "spec.volumes[].persistentVolumeClaim.claimName"

static void put_class(const char *name, const char *fields)
{
    world_put(
        HOST, &RES_STORAGE_CLASSES,
        js_merge_patch(J("{'metadata':{'name':'%s'},'provisioner':'p'}", name), J("%s", fields)));
}

static void begin(uint64_t seed, const json_t *config)
{
    sync_begin(seed, config);
    put_class("fast", "{}");
    put_class("lasting", "{'reclaimPolicy':'Retain'}");
    world_put(TENANT, &RES_NAMESPACES, J("{'metadata':{'name':'other'}}"));
    world_settle();
}

static void end_quietly(const char *name)
{
    world_expect_quiet(name);
    world_end();
}

static void put_claim(const char *key, const char *spec)
{
    json_t *claim = obj_new(&RES_CLAIMS, key_namespace(key), key_name(key));

    js_set(claim, "spec", js_merge_patch(J("{'storageClassName':'fast'," WISH "}"), J("%s", spec)));
    world_put(TENANT, &RES_CLAIMS, claim);
}

static json_t *claim(const char *key)
{
    return world_get(TENANT, &RES_CLAIMS, key);
}

static json_t *volume(const char *name)
{
    return world_get(TENANT, &RES_VOLUMES, name);
}

static void edit_volume(const char *name, const char *spec)
{
    world_patch(TENANT, &RES_VOLUMES, name, J("{'spec':%s}", spec));
}

static void set_policy(const char *name, const char *policy)
{
    edit_volume(name, scratch_printf("{'persistentVolumeReclaimPolicy':'%s'}", policy));
}

static void provision(void)
{
    JS_EACH (copy, world_list(HOST, &RES_CLAIMS))
        if (!js_get(copy, "spec.volumeName"))
            world_patch(
                HOST, &RES_CLAIMS, obj_key(copy),
                J("{'spec':{'volumeName':'disk-%s'},'status':{'phase':'Bound'}}", obj_uid(copy)));
}

/* Returns the name of its volume. */
static const char *put_bound(const char *key, const char *spec)
{
    put_claim(key, spec);
    world_settle();
    provision();
    world_settle();
    expect_text(key, js_str(claim(key), "status.phase"), "Bound");
    return js_str(claim(key), "spec.volumeName");
}

static const char *disks(void)
{
    return js_dump(js_select(world_list(HOST, &RES_CLAIMS), "[].spec.volumeName"));
}

static void delete_claim(const char *key)
{
    world_delete(TENANT, &RES_CLAIMS, key, 0);
    world_settle();
}

static const char *put_released(void)
{
    const char *name = put_bound("ns/x", "{}");

    set_policy(name, "Retain");
    delete_claim("ns/x");
    return name;
}

static void expect_volume(const char *name, const char *phase, const char *policy)
{
    expect_text(name, js_str(volume(name), "status.phase"), phase);
    expect_text(name, js_str(volume(name), POLICY), policy);
}

static const struct resource *const saved_kinds[] = {&RES_CLAIMS, &RES_VOLUMES, &RES_SNAPSHOTS,
                                                     &RES_SNAPSHOT_CONTENTS};

static json_t *save(void)
{
    json_t *saved = json_array();

    for (size_t i = 0; i < COUNT(saved_kinds); i++)
        json_array_append(saved, world_list(TENANT, saved_kinds[i]));
    return saved;
}

static void restore(const json_t *saved)
{
    world_sleep();
    for (size_t i = 0; i < COUNT(saved_kinds); i++) {
        JS_EACH (object, world_list(TENANT, saved_kinds[i])) {
            world_patch(TENANT, saved_kinds[i], obj_key(object),
                        J("{'metadata':{'finalizers':null}}"));
            world_delete(TENANT, saved_kinds[i], obj_key(object), 0);
        }
        JS_EACH (object, json_array_get(saved, i))
            world_put(TENANT, saved_kinds[i], object);
    }
    world_wake();
    world_settle();
}

static void hold(const struct resource *resource, const char *key, bool held)
{
    json_t *object = world_get(TENANT, resource, key);

    obj_set_finalizer(object, "a.test/hold", held);
    world_put(TENANT, resource, object);
}

static const char *mounted_by(const char *pod)
{
    return js_str(json_array_get(js_select(sync_copy(&RES_PODS, pod), CLAIM_NAME), 0), "");
}

static void put_user(const char *pod, const char *name)
{
    sync_put_pod(pod, scratch_printf("{'spec':{'volumes':[{'name':'v','persistentVolumeClaim':"
                                     "{'claimName':'%s'}}]}}",
                                     name));
    world_settle();
}

static void a_deletion_holds_across_a_crash_and_waits_for_other_finalizers(void **state UNUSED)
{
    begin(0, NULL);
    put_bound("ns/x", "{}");
    hold(&RES_CLAIMS, "ns/x", true);
    delete_claim("ns/x");
    assert_non_null(sync_copy(&RES_CLAIMS, "x"));
    world_sleep();
    hold(&RES_CLAIMS, "ns/x", false);
    world_wake();
    world_settle();
    expect_text("disks", disks(), "[]");
    expect_json("tenant", save(), "[[],[],[],[]]");
    end_quietly("deleted");
}

static void a_deletion_counts_though_the_finalizer_is_stripped(void **state UNUSED)
{
    for (int retained = 0; retained < 2; retained++) {
        begin(0, NULL);

        const char *name = put_bound("ns/x", "{}");
        hold(&RES_CLAIMS, "ns/x", true);
        delete_claim("ns/x");
        set_policy(name, retained ? "Retain" : "Delete");
        world_patch(TENANT, &RES_CLAIMS, "ns/x", J("{'metadata':{'finalizers':null}}"));
        world_settle();
        assert_int_equal(json_array_size(world_list(HOST, &RES_CLAIMS)), retained);
        expect_text("phase", js_str(volume(name), "status.phase"), retained ? "Released" : "");
        end_quietly("stripped");
    }
}

static void an_unknown_claim_is_released_until_the_tenant_gives_it_up(void **state UNUSED)
{
    for (int by_policy = 0; by_policy < 2; by_policy++) {
        begin(0, NULL);

        const json_t *saved = save();
        const char *name = put_bound("ns/x", "{}"), *before = disks();
        expect_text("name", name, scratch_printf("pvc-%s", obj_uid(claim("ns/x"))));
        restore(saved);
        expect_volume(name, "Released", "Retain");
        expect_text("claim", js_str(volume(name), "spec.claimRef.name"), "x");
        world_expect_quiet("kept");
        expect_text("kept", disks(), before);

        world_sleep();
        by_policy ? set_policy(name, "Delete") : world_delete(TENANT, &RES_VOLUMES, name, 0);
        world_wake();
        world_settle();
        expect_text("given up", disks(), "[]");
        assert_null(volume(name));
        end_quietly("given up");
    }
}

static void a_volume_deleted_while_bound_and_retained_comes_back(void **state UNUSED)
{
    begin(0, NULL);

    const char *name = put_bound("ns/x", "{}"), *before = disks();
    set_policy(name, "Retain");
    hold(&RES_VOLUMES, name, true);
    world_delete(TENANT, &RES_VOLUMES, name, 0);
    delete_claim("ns/x");
    expect_volume(name, "Released", "Retain");
    hold(&RES_VOLUMES, name, false);
    world_settle();
    expect_volume(name, "Released", "Retain");
    expect_text("kept", disks(), before);
    end_quietly("shown anew");
}

static void an_older_policy_does_not_finish_an_older_deletion(void **state UNUSED)
{
    begin(0, NULL);

    const char *name = put_bound("ns/x", "{}"), *before = disks();
    const json_t *bound = save();
    hold(&RES_CLAIMS, "ns/x", true);
    delete_claim("ns/x");
    world_sleep();
    hold(&RES_CLAIMS, "ns/x", false);

    const json_t *terminating = save();
    set_policy(name, "Retain");
    world_wake();
    world_settle();
    restore(terminating);
    assert_null(claim("ns/x"));
    expect_volume(name, "Released", "Retain");
    restore(bound);
    expect_volume(name, "Bound", "Retain");
    expect_text("kept", disks(), before);

    set_policy(name, "Delete");
    delete_claim("ns/x");
    expect_text("the tenant's own choice", disks(), "[]");
    end_quietly("older policy");
}

static void a_restored_claim_leaves_its_namesakes_data_alone(void **state UNUSED)
{
    begin(0, NULL);
    put_bound("ns/x", "{}");

    const json_t *saved = save();
    delete_claim("ns/x");

    const char *name = put_bound("ns/x", "{}"), *before = disks();
    restore(saved);
    expect_text("phase", js_str(claim("ns/x"), "status.phase"), "Lost");
    put_user("p", "x");
    assert_null(sync_copy(&RES_PODS, "p"));
    delete_claim("ns/x");
    expect_volume(name, "Released", "Retain");
    expect_text("kept", disks(), before);
    end_quietly("namesake");
}

static void a_restored_claim_gets_its_volume_back_from_a_later_one(void **state UNUSED)
{
    begin(0, NULL);

    const char *name = put_bound("ns/x", "{}"), *before = disks();
    const json_t *saved = save();
    set_policy(name, "Retain");
    delete_claim("ns/x");
    edit_volume(name, "{'claimRef':null}");
    world_settle();
    expect_text("later", put_bound("other/y", "{}"), name);
    restore(saved);
    expect_text("phase", js_str(claim("ns/x"), "status.phase"), "Bound");
    expect_volume(name, "Bound", "Retain");
    expect_text("disks", disks(), before);
    end_quietly("back");
}

static void a_released_volume_binds_as_on_a_plain_cluster(void **state UNUSED)
{
    static const struct {
        const char *name, *reference, *spec;
        bool by_name, binds;
    } rows[] = {
        {"by name", "null", "{}", true, true},
        {"by name, with no class", "null", "{'storageClassName':null}", true, true},
        {"by matching", "null", "{}", false, true},
        {"kept for it", "{'namespace':'other','name':'y','uid':null}", "{'storageClassName':''}",
         false, true},
        {"kept for another", "{'name':'z','uid':null}", "{}", true, false},
        {"not cleared", "{}", "{}", true, false},
        {"not cleared, not named", "{}", "{}", false, false},
        {"too small", "null", "{'resources':{'requests':{'storage':'2Gi'}}}", true, false},
        {"another class", "null", "{'storageClassName':'lasting'}", false, false},
    };

    for (size_t i = 0; i < 2 * COUNT(rows); i++) {
        size_t row = i / 2;
        bool claim_first = i % 2;

        begin(0, NULL);

        const char *name = put_released();
        json_t *spec = J("%s", rows[row].spec);
        js_set_str(spec, "volumeName", rows[row].by_name ? name : NULL);
        for (int step = 0; step < 2; step++) {
            if (step == claim_first)
                edit_volume(name, scratch_printf("{'claimRef':%s}", rows[row].reference));
            else
                put_claim("other/y", js_dump(spec));
            world_settle();
        }
        expect_text(rows[row].name, js_str(claim("other/y"), "status.phase"),
                    rows[row].binds ? "Bound" : "");
        assert_int_equal(js_is(volume(name), "spec.claimRef.uid", obj_uid(claim("other/y"))),
                         rows[row].binds);
        assert_int_equal(json_array_size(world_list(HOST, &RES_CLAIMS)),
                         rows[row].binds || rows[row].by_name ? 1 : 2);
        end_quietly(rows[row].name);
    }
}

static void pods_and_clones_reach_the_data_of_their_own_claim(void **state UNUSED)
{
    begin(0, NULL);

    const char *name = put_released(), *old = key_name(sync_host_key("x"));
    put_user("namesake", "x");
    put_user("early", "y");
    assert_null(sync_copy(&RES_PODS, "namesake"));
    assert_string_not_equal(put_bound("ns/x", "{}"), name);
    assert_string_not_equal(mounted_by("namesake"), old);
    assert_non_null(
        world_get(HOST, &RES_CLAIMS, key_join(WORLD_HOST_NAMESPACE, mounted_by("namesake"))));

    edit_volume(name, "{'claimRef':null}");
    world_settle();
    expect_volume(name, "Available", "Retain");
    put_bound("ns/y", "{}");
    expect_text("a pod from before its claim", mounted_by("early"), old);
    put_bound("ns/clone", "{'dataSource':{'kind':'PersistentVolumeClaim','name':'y'}}");
    expect_text("source", js_str(sync_copy(&RES_CLAIMS, "clone"), "spec.dataSource.name"), old);

    set_policy(name, "Delete");
    delete_claim("ns/y");
    assert_null(sync_copy(&RES_CLAIMS, "x"));
    expect_text("the namesake's", js_str(claim("ns/x"), "status.phase"), "Bound");
    end_quietly("moved");
}

static void a_forged_volume_and_an_earlier_tenants_claim_lead_nowhere(void **state UNUSED)
{
    begin(0, NULL);

    const char *name = put_released(), *before = disks();
    json_t *forged = volume(name);
    js_del_fields(forged, "metadata.uid spec.claimRef");
    world_patch(HOST, &RES_CLAIMS, sync_host_key("x"),
                J("{'metadata':{'annotations':{'sublet.dev/store':'0'}}}"));
    world_settle();
    assert_null(volume(name));
    world_put(TENANT, &RES_VOLUMES, forged);
    put_claim("ns/y", scratch_printf("{'volumeName':'%s'}", name));
    world_settle();
    expect_contains("event", world_take_events(), "Forbidden: spec.volumeName");
    expect_text("untouched", disks(), before);
    end_quietly("forged");
}

/* As a host does that has a default class, and keeps its classes to itself. */
static void hide_classes(struct world_request *request)
{
    if (request->side != HOST)
        return;
    if (text_eq(request->plural, "storageclasses"))
        request->status = 403;
    if (text_eq(request->plural, RES_CLAIMS.plural) && text_eq(request->method, "POST") &&
        request->object && !js_get(request->object, "spec.storageClassName"))
        js_set_str(request->object, "spec.storageClassName", "fast");
    if (js_is(request->object, "spec.storageClassName", "lasting"))
        obj_set_annotation(request->object, "volume.kubernetes.io/storage-provisioner", "p");
}

static void a_class_that_retains_keeps_the_claim(void **state UNUSED)
{
    for (int hidden = 0; hidden < 2; hidden++) {
        begin(0, hidden ? J("{'classes':{'storageClasses':[{'name':'lasting',"
                            "'reclaimPolicy':'Retain'}]}}")
                        : NULL);
        world.hook = hidden ? hide_classes : NULL;
        world_restart();

        const char *name = put_bound("ns/x", "{'storageClassName':'lasting'}");
        expect_volume(name, "Bound", "Retain");
        delete_claim("ns/x");
        expect_volume(name, "Released", "Retain");
        set_policy(name, "Delete");
        world_settle();
        expect_text("given up", disks(), "[]");
        end_quietly("class");
    }
}

static void a_recorded_class_retains_unless_the_host_or_the_config_knows_better(void **state UNUSED)
{
    static const struct {
        const char *class, *record, *described;
        bool hidden, retains;
    } rows[] = {
        {"lasting", "a lasting", "", true, true},
        {"lasting", "lasting-too", "", true, false},
        {"lasting", "lasting", "{'name':'lasting','reclaimPolicy':'Delete'}", true, false},
        {"fast", "fast", "", false, false},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        begin(0, J("{'isolation':{'storageClasses':['%s']},'classes':{'storageClasses':[%s]}}",
                   rows[i].class, rows[i].described));
        world.hook = rows[i].hidden ? hide_classes : NULL;
        world_restart();

        const char *name =
            put_bound("ns/x", scratch_printf("{'storageClassName':'%s'}", rows[i].class));
        json_t *own =
            obj_new(&RES_CONFIG_MAPS,
                    obj_namespace(json_array_get(world_list(HOST, &RES_CLAIMS), 0)), "sublet");

        expect_volume(name, "Bound", "Delete");
        obj_set_annotation(own, "sublet.dev/retaining-storageclasses", rows[i].record);
        world_put(HOST, &RES_CONFIG_MAPS, own);
        world_settle();
        expect_volume(name, "Bound", rows[i].retains ? "Retain" : "Delete");
        world_expect_quiet("recorded");
        delete_claim("ns/x");
        assert_int_equal(js_len(world_list(HOST, &RES_CLAIMS), ""), rows[i].retains);
        end_quietly("deleted");
    }
}

static void a_claim_that_could_bind_anothers_volume_needs_leave(void **state UNUSED)
{
    static const struct {
        const char *class, *leave, *by_default;
        bool hidden, goes;
    } rows[] = {
        {"'fast'", "'*'", .goes = true},
        {"'local'", "'*'"},
        {"'local'", "'*','local'", .goes = true},
        {"'local'", "'*'", "local", .goes = true},
        {"'manual'", "'*'"},
        {"'manual'", "'manual'", .goes = true},
        {"''", "'*'", "fast"},
        {"''", "'*',''", .goes = true},
        {"null", "'*'"},
        {"null", "'*',''", .goes = true},
        {"null", "'*'", "fast", .goes = true},
        {"null", "'*'", .hidden = true, .goes = true},
        {"'fast'", "'*'", .hidden = true, .goes = true},
        {"'lasting'", "'*'", .hidden = true, .goes = true},
        {"'local'", "'*'", .hidden = true},
        {"'local'", "'local'", .hidden = true, .goes = true},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *name = scratch_printf("row %zu", i);

        begin(0, J("{'isolation':{'storageClasses':[%s]}}", rows[i].leave));
        put_class("local", "{'provisioner':'kubernetes.io/no-provisioner'}");
        if (rows[i].by_default)
            world_patch(HOST, &RES_STORAGE_CLASSES, rows[i].by_default,
                        J("{'metadata':{'annotations':"
                          "{'storageclass.kubernetes.io/is-default-class':'true'}}}"));
        world.hook = rows[i].hidden ? hide_classes : NULL;
        world_restart();
        put_claim("ns/x", scratch_printf("{'storageClassName':%s}", rows[i].class));
        world_run_for(MINUTE);
        expect_text(name, sync_copy(&RES_CLAIMS, "x") ? "goes" : "stays",
                    rows[i].goes ? "goes" : "stays");
        if (!rows[i].goes)
            expect_contains(name, world_take_events(), "isolation.storageClasses does not name");
        world_expect_quiet(name);
        delete_claim("ns/x");
        expect_json(name, world_list(HOST, &RES_CLAIMS), "[]");
        world_end();
    }
}

static void a_bound_claim_needs_no_leave(void **state UNUSED)
{
    begin(0, NULL);
    put_bound("ns/x", "{}");
    put_class("fast", "{'provisioner':'kubernetes.io/no-provisioner'}");
    world_settle();
    world_patch(TENANT, &RES_CLAIMS, "ns/x",
                J("{'spec':{'resources':{'requests':{'storage':'2Gi'}}}}"));
    world_settle();
    expect_text("grown", js_str(sync_copy(&RES_CLAIMS, "x"), "spec.resources.requests.storage"),
                "2Gi");
    expect_text("events", world_take_events(), "");
    end_quietly("bound");
}

static void an_unknown_snapshot_shows_as_a_content_to_bind_or_delete(void **state UNUSED)
{
    begin(0, NULL);

    const json_t *saved = save();
    const char *name =
        scratch_printf("snapcontent-%s",
                       obj_uid(sync_put(&RES_SNAPSHOTS, "s",
                                        "{'spec':{'source':{'persistentVolumeClaimName':'x'}}}")));
    world_settle();
    world_patch(HOST, &RES_SNAPSHOTS, sync_host_key("s"),
                J("{'status':{'readyToUse':true,'boundVolumeSnapshotContentName':'c'}}"));
    world_settle();
    restore(saved);
    world_patch(TENANT, &RES_SNAPSHOT_CONTENTS, name,
                J("{'spec':{'volumeSnapshotRef':{'name':'t','uid':null}}}"));
    sync_put(&RES_SNAPSHOTS, "t",
             scratch_printf("{'spec':{'source':{'volumeSnapshotContentName':'%s'}}}", name));
    put_claim("ns/y", "{'dataSource':{'kind':'VolumeSnapshot','name':'t'}}");
    world_settle();
    expect_json("bound", js_get(world_get(TENANT, &RES_SNAPSHOTS, "ns/t"), "status"),
                scratch_printf("{'readyToUse':true,'boundVolumeSnapshotContentName':'%s'}", name));
    expect_text("source", js_str(sync_copy(&RES_CLAIMS, "y"), "spec.dataSource.name"),
                key_name(sync_host_key("s")));

    world_delete(TENANT, &RES_SNAPSHOTS, "ns/t", 0);
    world_settle();
    assert_non_null(sync_copy(&RES_SNAPSHOTS, "s"));
    world_delete(TENANT, &RES_SNAPSHOT_CONTENTS, name, 0);
    world_settle();
    expect_json("host", world_list(HOST, &RES_SNAPSHOTS), "[]");
    expect_json("tenant", world_list(TENANT, &RES_SNAPSHOT_CONTENTS), "[]");
    end_quietly("snapshot");
}

static void act_carefully(uint64_t *seed, json_t *saves)
{
    const char *key = scratch_printf("ns/n%u", seeded_below(seed, 3));
    const char *name = js_str(claim(key), "spec.volumeName");
    const json_t *volumes = world_list(TENANT, &RES_VOLUMES);
    const json_t *any = json_array_get(volumes, seeded_below(seed, 4));

    switch (seeded_below(seed, 10)) {
    case 0:
        json_array_append(saves, save());
        break;
    case 1:
        restore(json_array_get(saves, seeded_below(seed, (uint32_t)json_array_size(saves))));
        break;
    case 2:
        world_restart();
        break;
    case 3:
        if (any && js_is(any, "status.phase", "Released"))
            edit_volume(obj_name(any), "{'claimRef':null}");
        break;
    case 4:
    case 5:
        if (*name) {
            set_policy(name, "Retain");
            world_delete(TENANT, &RES_CLAIMS, key, 0);
        }
        break;
    default:
        provision();
        if (!claim(key))
            put_claim(key, "{}");
    }
    world_run_for(seeded_below(seed, 400));
}

static void no_history_loses_a_volume_that_was_never_given_up(void **state UNUSED)
{
    EACH_SEED (round, 1, 25) {
        SCRATCH;
        uint64_t seed = round;

        begin(round, NULL);

        json_t *saves = json_pack("[o]", save()), *made = json_object();
        for (int step = 0; step < 60; step++) {
            act_carefully(&seed, saves);
            JS_EACH (disk, js_select(world_list(HOST, &RES_CLAIMS), "[].spec.volumeName"))
                json_object_set(made, js_str(disk, ""), disk);
        }
        world_run_for(MINUTE);
        provision();
        world_run_for(MINUTE);
        JS_EACH_KEY (disk, value, made)
            expect_contains("disks", disks(), js_dump(value));
        assert_int_equal(json_array_size(world_list(TENANT, &RES_VOLUMES)),
                         json_array_size(world_list(HOST, &RES_CLAIMS)));
        world_expect_quiet("at rest");

        for (size_t kind = 0; kind < 2; kind++) {
            JS_EACH (object, world_list(TENANT, saved_kinds[kind]))
                world_delete(TENANT, saved_kinds[kind], obj_key(object), 0);
            world_run_for(MINUTE);
        }
        expect_json("tenant", save(), "[[],[],[],[]]");
        expect_json("host", world_list(HOST, &RES_CLAIMS), "[]");
        world_end();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_deletion_holds_across_a_crash_and_waits_for_other_finalizers),
        TEST(a_deletion_counts_though_the_finalizer_is_stripped),
        TEST(an_unknown_claim_is_released_until_the_tenant_gives_it_up),
        TEST(a_volume_deleted_while_bound_and_retained_comes_back),
        TEST(an_older_policy_does_not_finish_an_older_deletion),
        TEST(a_restored_claim_leaves_its_namesakes_data_alone),
        TEST(a_restored_claim_gets_its_volume_back_from_a_later_one),
        TEST(a_released_volume_binds_as_on_a_plain_cluster),
        TEST(pods_and_clones_reach_the_data_of_their_own_claim),
        TEST(a_forged_volume_and_an_earlier_tenants_claim_lead_nowhere),
        TEST(a_class_that_retains_keeps_the_claim),
        TEST(a_recorded_class_retains_unless_the_host_or_the_config_knows_better),
        TEST(a_claim_that_could_bind_anothers_volume_needs_leave),
        TEST(a_bound_claim_needs_no_leave),
        TEST(an_unknown_snapshot_shows_as_a_content_to_bind_or_delete),
        TEST(no_history_loses_a_volume_that_was_never_given_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
