"""Jobs and CronJobs."""

import datetime

from differential.scenario import scenario
from harness import condition, dig, eventually, make

IDLE = "trap 'exit 1' TERM; sleep 1000 & wait"


def has(kind, status="True"):
    return lambda obj: condition(obj, kind)["status"] == status


def ready(count):
    return lambda job: dig(job, "status.ready") == count


def run(ns, outcome, script="true", **spec):
    ns.create(make.job("j", script, **spec))
    ns.wait("job", "j", has(outcome))


def indexed(completions, **spec):
    return {
        "completionMode": "Indexed",
        "completions": completions,
        "parallelism": completions,
    } | spec


def on_exit(action, code):
    return {"rules": [{"action": action, "onExitCodes": {"operator": "In", "values": [code]}}]}


def without_pod_status(obj):
    """The kubelet's, whose details depend on timing."""
    if obj["kind"] == "Pod":
        obj["status"] = obj["status"]["phase"]


def heard(ns, name, reason):
    events = eventually(lambda: ns.events(name, reason))
    return sorted({(event["type"], event["message"]) for event in events})


with_pods = {"kinds": "jobs pods", "adjust": without_pod_status}


@scenario(**with_pods, ci=True)
def a_job_runs_to_completion(ns):
    run(ns, "Complete", completions=3, parallelism=2)
    return heard(ns, "j", "Completed")


@scenario(**with_pods)
def a_job_retries_up_to_its_limit(ns):
    run(ns, "Failed", "exit 1", backoffLimit=1)
    return heard(ns, "j", "BackoffLimitExceeded")


@scenario(**with_pods)
def restarts_count_against_a_jobs_limit(ns):
    run(ns, "Failed", "sleep 1; exit 1", backoffLimit=1, pod={"restartPolicy": "OnFailure"})


@scenario(**with_pods)
def an_indexed_job_tells_each_pod_its_index(ns):
    run(ns, "Complete", 'test "$JOB_COMPLETION_INDEX" -ge 0', **indexed(3))


@scenario(**with_pods)
def an_index_of_a_job_fails_by_itself(ns):
    run(ns, "Failed", "exit $JOB_COMPLETION_INDEX", **indexed(2, backoffLimitPerIndex=1))


@scenario(**with_pods)
def a_rule_fails_an_index_of_a_job(ns):
    rules = {
        "backoffLimitPerIndex": 3,
        "maxFailedIndexes": 0,
        "podFailurePolicy": on_exit("FailIndex", 7),
    }
    run(ns, "Failed", "exit 7", **indexed(2, parallelism=1, **rules))


@scenario(**with_pods)
def a_rule_fails_a_job(ns):
    run(ns, "Failed", "exit 42", podFailurePolicy=on_exit("FailJob", 42))


@scenario(**with_pods)
def a_job_ignores_an_eviction(ns):
    rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    ns.create(make.job("j", IDLE, backoffLimit=0, podFailurePolicy={"rules": [rule]}))
    ns.wait("job", "j", ready(1))
    name = dig(ns.list("pods")[0], "metadata.name")
    ns.post("pod", name, "eviction", make.obj("policy/v1", "Eviction", name))
    ns.wait_gone("pod", name)
    eventually(lambda: ns.list("pods"))
    ns.wait("job", "j", ready(1))


@scenario(**with_pods, since="1.31")
def a_job_succeeds_with_its_leader(ns):
    script = f'[ "$JOB_COMPLETION_INDEX" = 0 ] && exit; {IDLE}'
    run(ns, "Complete", script, **indexed(2, successPolicy={"rules": [{"succeededIndexes": "0"}]}))


@scenario(**with_pods)
def a_job_passes_its_deadline(ns):
    run(ns, "Failed", pod={"schedulingGates": make.GATED}, activeDeadlineSeconds=3)


@scenario(**with_pods)
def a_job_is_resumed_and_suspended(ns):
    ns.create(make.job("j", IDLE, suspend=True))
    first = ns.wait("job", "j", has("Suspended"))["status"]
    ns.patch("job", "j", {"spec": {"suspend": False}})
    second = ns.wait("job", "j", ready(1))["status"]
    ns.patch("job", "j", {"spec": {"suspend": True}})
    eventually(lambda: not ns.list("pods"))
    return first, second, heard(ns, "j", "Suspended"), heard(ns, "j", "Resumed")


@scenario(**with_pods)
def a_job_replaces_a_deleted_pod(ns):
    ns.create(make.job("j", IDLE, podReplacementPolicy="Failed"))
    ns.wait("job", "j", ready(1))
    ns.delete("pod", dig(ns.list("pods")[0], "metadata.name"))
    ns.wait("job", "j", lambda job: dig(job, "status.failed") == 1 and ready(1)(job))


@scenario(**with_pods)
def an_indexed_job_shrinks(ns):
    ns.create(make.job("j", pod={"schedulingGates": make.GATED}, **indexed(4)))
    ns.wait("job", "j", lambda job: dig(job, "status.active") == 4)
    ns.patch("job", "j", {"spec": {"completions": 2, "parallelism": 2}})
    eventually(lambda: len(ns.list("pods")) == 2)


@scenario(**with_pods)
def orphans_of_a_job_lose_its_finalizer(ns):
    ns.create(make.job("j", pod={"schedulingGates": make.GATED}))
    ns.wait("job", "j", lambda job: dig(job, "status.active") == 1)
    ns.delete("job", "j", propagationPolicy="Orphan")
    ns.wait_gone("job", "j")
    eventually(lambda: not dig(ns.list("pods")[0], "metadata.finalizers"))


@scenario(**with_pods, since="1.32")
def a_job_of_another_controller_is_left_and_a_finished_one_expires(ns):
    ns.create(make.job("other", managedBy="example.com/queue"))
    ns.create(make.job("j", ttlSecondsAfterFinished=1))
    ns.wait_gone("job", "j")


def cronjob(ns, script="true", **spec):
    """It is due once a year, so that only `miss_runs` starts it."""
    template = {
        "metadata": {"labels": {"a": "b"}},
        "spec": make.job("j", script, backoffLimit=0)["spec"],
    }
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": template} | spec
    ns.create(make.obj("batch/v1", "CronJob", "c", spec=spec))


def miss_runs(ns):
    past = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=800)
    ns.patch("cronjob", "c", {"status": {"lastScheduleTime": f"{past:%FT%TZ}"}}, sub="status")


def run_again(ns):
    """A schedule whose last run is a minute later."""
    ns.wait("cronjob", "c", lambda obj: dig(obj, "status.active"))
    ns.patch("cronjob", "c", {"spec": {"schedule": "1 0 1 1 *"}})


def succeeded(obj):
    return dig(obj, "status.lastSuccessfulTime") and not dig(obj, "status.active")


def scheduled_times(ns):
    """Written so that they are compared."""
    key = "batch.kubernetes.io/cronjob-scheduled-timestamp"
    times = [job["metadata"]["annotations"][key] for job in ns.list("jobs")]
    times.append(dig(ns.get("cronjob", "c"), "status.lastScheduleTime"))
    return [time.replace("T", " ") for time in times]


@scenario("cronjobs jobs", ci=True)
def a_cronjob_makes_up_for_its_last_missed_run_in_its_zone(ns):
    cronjob(ns, timeZone="Asia/Kathmandu")
    miss_runs(ns)
    ns.wait("cronjob", "c", succeeded)
    return scheduled_times(ns), heard(ns, "c", "SuccessfulCreate")


@scenario("cronjobs jobs")
def a_cronjob_allows_runs_to_overlap(ns):
    cronjob(ns, IDLE)
    miss_runs(ns)
    run_again(ns)
    ns.wait("cronjob", "c", lambda obj: len(dig(obj, "status.active")) == 2)
    return scheduled_times(ns)


@scenario("cronjobs jobs")
def a_cronjob_forbids_overlap(ns):
    cronjob(ns, IDLE, concurrencyPolicy="Forbid")
    miss_runs(ns)
    run_again(ns)
    return heard(ns, "c", "JobAlreadyActive"), scheduled_times(ns)


@scenario("cronjobs jobs")
def a_cronjob_replaces_a_run(ns):
    cronjob(ns, IDLE, concurrencyPolicy="Replace")
    miss_runs(ns)
    run_again(ns)
    return heard(ns, "c", "SuccessfulDelete")


@scenario("cronjobs jobs")
def a_cronjob_keeps_no_more_history_than_asked(ns):
    cronjob(ns, successfulJobsHistoryLimit=0)
    miss_runs(ns)
    ns.wait("cronjob", "c", succeeded)
    eventually(lambda: not ns.list("jobs"))


@scenario("cronjobs jobs")
def a_cronjob_skips_a_late_run_and_notices_a_manual_one(ns):
    cronjob(ns, IDLE, startingDeadlineSeconds=10)
    miss_runs(ns)
    ns.kubectl("create", "job", "manual", "--from=cronjob/c")
    return heard(ns, "c", "UnexpectedJob")


@scenario(since="1.36", **with_pods)
def a_job_that_has_run_is_changed_while_suspended(ns):
    ns.create(make.job("j", IDLE))
    ns.wait("job", "j", ready(1))
    ns.patch("job", "j", {"spec": {"suspend": True}})
    ns.wait("job", "j", lambda job: has("Suspended")(job) and not dig(job, "status.active"))
    eventually(lambda: not ns.list("pods"))
    template = {"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}}
    return "startTime" in ns.patch("job", "j", {"spec": {"template": template}})["status"]
