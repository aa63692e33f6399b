/* A pod's /etc/hosts, with the full name that the host's kubelet cannot know. */
#pragma once

/* The pod's own lines follow the kubelet's fixed ones, and get both names. Any other name in them
 * stays, since a host that could not give the pod its name has put its own there. In scratch
 * memory. */
const char *etc_hosts_with_name(const char *kubelets, const char *hostname, const char *fqdn);
