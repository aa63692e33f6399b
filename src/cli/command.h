/* The verbs of the command line. Each has a file of its own, and a line in main.c. */
#pragma once

#include "cli/flags.h"

struct command {
    const char *name;
    const char *summary;
    const char *operands; /* for help, such as "NAME [-- COMMAND...]"; or NULL */
    size_t min_operands, max_operands;
    bool takes_dashes;
    const struct flag *flags;
    const char *example;
    /* Its error is shown as one line. The exit code is 2 for ERR_USAGE, and 1 for the rest. */
    bool (*run)(const struct args *args, struct err *err);
};

/* In the order of the help; NULL past the last. */
const struct command *command_at(size_t index);

extern const struct command backups_command;
extern const struct command churn_command;
extern const struct command completion_command;
extern const struct command connect_command;
extern const struct command convert_command;
extern const struct command manual_command;
extern const struct command manager_command;
extern const struct command host_command;
extern const struct command join_command;
extern const struct command network_command;
extern const struct command node_command;
extern const struct command create_command;
extern const struct command credential_command;
extern const struct command delete_command;
extern const struct command dns_command;
extern const struct command hold_command;
extern const struct command etc_hosts_command;
extern const struct command install_command;
extern const struct command list_command;
extern const struct command logs_command;
extern const struct command pause_command;
extern const struct command resume_command;
extern const struct command restore_command;
extern const struct command rotate_command;
extern const struct command router_command;
extern const struct command schema_command;
extern const struct command serve_command;
extern const struct command snapshot_command;
extern const struct command status_command;
extern const struct command upgrade_command;
extern const struct command version_command;
extern const struct command why_command;
