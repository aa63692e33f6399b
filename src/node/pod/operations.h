/* The table of what a plan can do to a pod. */
#pragma once

#include "node/pod/record.h"
#include "node/pod/view.h"

/* What an operation acts on. It lasts as long as the plan. */
struct pod_scene {
    struct pod_record *record;
    const struct pod_view *view;
};

/* `step` names the operation in "do". */
void operations_plan(struct plan *plan, struct pod_scene *scene, const json_t *step);

/* Those that have files of their own. Each is a `perform` whose target is a scene. */
bool operate_pull(void *target, const json_t *step, struct err *err);
bool operate_run_sandbox(void *target, const json_t *step, struct err *err);
bool operate_stop_sandbox(void *target, const json_t *step, struct err *err);
bool operate_remove_sandbox(void *target, const json_t *step, struct err *err);
bool operate_start(void *target, const json_t *step, struct err *err);
bool operate_pre_stop(void *target, const json_t *step, struct err *err);
bool operate_stop(void *target, const json_t *step, struct err *err);
bool operate_resize(void *target, const json_t *step, struct err *err);
bool operate_remove(void *target, const json_t *step, struct err *err);

/* The spec of the container that a step names. */
const json_t *scene_container(const struct pod_scene *scene, const json_t *step);
