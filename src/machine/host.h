/* The embedded host: a tenant with private nodes and one such node, in network, mount, PID, IPC and
 * cgroup namespaces of its own. Everything that it has is in one folder, or ends with its first
 * process. These calls need root, and a process that has made no thread and no loop yet. */
#pragma once

#include "base/json.h"
#include "net/address.h"

#define HOST_NODE "node-1"
#define HOST_NODE_IP "10.200.0.1"
#define HOST_RUNTIME_SOCKET "/run/containerd/containerd.sock"
/* In its folder. */
#define HOST_KUBECONFIG "kubeconfig"
#define HOST_TENANT "control-plane"
#define HOST_LOG "log/host.log"

/* In scratch memory. */
struct host {
    const char *folder; /* absolute */
    json_t *record;     /* host.json: format, port, cgroups, and pid with birth; NULL for none */
};

struct host_options {
    const char *kube_bin, *kube_version, *config_path; /* each may be NULL */
    uint16_t port;                                     /* 0: as before, or a free one */
};

/* Changes nothing. A folder that holds anything but a host is refused. */
bool host_open(struct host *host, const char *folder, struct err *err);
const char *host_path(const struct host *host, const char *name);
bool host_save(const struct host *host, struct err *err);
/* Its first process, or 0 if it is not running. */
pid_t host_pid(const struct host *host);
/* Names a process for good, though its id will be used again. "" once it has ended. */
const char *host_birth_of(pid_t pid);

/* Returns once its first process runs. */
bool host_start(struct host *host, const struct host_options *options, struct err *err);
/* Ends everything in it, and keeps its folder. */
bool host_stop(struct host *host, struct err *err);
/* Also removes the folder. */
bool host_remove(struct host *host, struct err *err);
/* Moves this process into a running host, but for its PID: only children get one there. */
bool host_enter(const struct host *host, struct err *err);

/* host_verbs.c. Starts it unless it runs, waits for its node, and writes HOST_KUBECONFIG. */
bool host_up(struct host *host, const struct host_options *options, struct err *err);
/* These two end this process as the command, or `ctr images VERB`, ends. */
bool host_exec(const struct host *host, char *const *command, struct err *err);
bool host_exec_ctr(const struct host *host, const char *verb, const char *operand, struct err *err);
