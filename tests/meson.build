cmocka = dependency('cmocka')
test_include = include_directories('.')

support = static_library('support',
  'support/expect.c',
  'support/folder.c',
  'support/sync_fixture.c',
  'support/keeping.c',
  'support/load.c',
  'support/requests.c',
  'support/seeds.c',
  'support/world.c',
  'support/world_clock.c',
  'support/world_kubelet.c',
  'support/world_random.c',
  'support/world_store.c',
  'support/world_wire.c',
  include_directories: test_include,
  dependencies: [core_dep, cmocka],
  build_by_default: false,
)

# FOLDER/NAME is tests/unit/FOLDER/NAME_test.c, and `meson test NAME` runs it.
units = [
  'admin/lifecycle',
  'admin/listing',
  'backup/catalog',
  'base/base',
  'base/cgroup_limits',
  'base/cron',
  'base/yaml',
  'cli/flags',
  'cli/selection',
  'cli/settings_flags',
  'config/config',
  'config/saved_forms',
  'convert/vcluster',
  'gate/gate_rules',
  'inspect/churn',
  'inspect/log_files',
  'inspect/why',
  'kube/dns_name',
  'kube/kubeconfig',
  'kube/kubeconfig_edit',
  'machine/policy',
  'net/grpc',
  'net/relay',
  'net/url',
  'node/credential_providers',
  'node/csi',
  'node/device_choice',
  'node/env_file',
  'node/node_files',
  'node/node_inputs',
  'node/node_pods',
  'node/node_pressure',
  'node/node_stats',
  'node/pod_support',
  'node/tree_copy',
  'proc/supervisor',
  'reconcile/diff',
  'router/router',
  'spec/settings',
  'store/db',
  'sync/annotations',
  'tenant/clone_secrets',
  'tenant/datadir',
  'tenant/egress',
  'tenant/migrate',
  'tenant/pki',
  'tenant/steps',
]

# These run in the simulated world of support/world.h.
simulations = [
  'admin/withdrawals',
  'admission/admission',
  'controllers/attach_detach',
  'controllers/cronjob',
  'controllers/disruption',
  'controllers/endpoints',
  'controllers/garbage',
  'controllers/housekeeping',
  'controllers/hpa',
  'controllers/job',
  'controllers/namespace',
  'controllers/private_nodes',
  'controllers/quota',
  'controllers/resource_claim',
  'controllers/signing',
  'controllers/volumes',
  'controllers/vpa',
  'controllers/workloads',
  'dns/dns',
  'dns/dns_clients',
  'dns/dns_secondary',
  'gateway/kubelet_filter',
  'gateway/streams',
  'kube/compact',
  'kube/election',
  'kube/sparse_cache',
  'manager/delete',
  'manager/manager',
  'reconcile/executor',
  'reconcile/replay',
  'spec/hostname_patterns',
  'sync/copy_limits',
  'sync/devices',
  'sync/drains',
  'sync/fence',
  'sync/helper_image',
  'sync/hibernation',
  'sync/host_addons',
  'sync/hostnames',
  'sync/kinds',
  'sync/leftovers',
  'sync/load_balancer',
  'sync/marks',
  'sync/owners',
  'sync/pod_faults',
  'sync/pod_helper',
  'sync/pod_inputs',
  'sync/pod_sync',
  'sync/pod_translate',
  'sync/quota_view',
  'sync/retention',
  'sync/static_volumes',
  'sync/routes',
  'sync/runtime_class',
  'sync/scheduling',
  'sync/service_sync',
  'tenant/dns_pod',
  'tenant/host_changes',
  'tenant/own_requests',
  'tenant/ownership',
  'tenant/published',
]
simulated = []
foreach function : ['clock_now', 'clock_monotonic', 'timer_start', 'timer_stop', 'loop_offload',
                    'kube_send', 'kube_cancel', 'kubelet_get_start', 'kubelet_get_cancel',
                    'getrandom']
  simulated += ['-Wl,--wrap=' + function, '-Wl,--undefined=__wrap_' + function]
endforeach

foreach path : units + simulations
  name = path.split('/')[-1]
  test(name, executable(name + '_test', 'unit/' + path + '_test.c',
    include_directories: test_include,
    link_with: support,
    link_args: path in simulations ? simulated : [],
    dependencies: [core_dep, cmocka],
    build_by_default: false,
  ), timeout: 300)
endforeach

test('namespace_scale', executable('namespace_scale_test',
  'unit/controllers/namespace_scale_test.c',
  include_directories: test_include,
  link_with: support,
  link_args: simulated + ['-Wl,--wrap=cache_peek'],
  dependencies: [core_dep, cmocka],
  build_by_default: false,
), timeout: 300)

# The node's pod worker, on the simulated runtime of support/sim_runtime.h.
stood_in = []
foreach function : ['grpc_client_call', 'volumes_prepare', 'volumes_release', 'volumes_rejection',
                    'volumes_are_ready', 'volumes_are_released',
                    'eviction_message', 'eviction_pressure', 'machine_capacity',
                    'machine_allocatable', 'machine_addresses', 'pod_network_dns', 'setup_container',
                    'setup_termination_log', 'cgroups_set_pod', 'cgroups_remove_pod',
                    'cgroups_balance']
  stood_in += '-Wl,--wrap=' + function
endforeach

test('pod_worker', executable('pod_worker_test', 'unit/node/pod_worker_test.c',
  'support/sim_node.c', 'support/sim_runtime.c',
  include_directories: test_include,
  link_with: support,
  link_args: simulated + stood_in,
  dependencies: [core_dep, cmocka],
  build_by_default: false,
), timeout: 300)

test('node_shutdown', executable('node_shutdown_test', 'unit/node/node_shutdown_test.c',
  'support/sim_node.c', 'support/sim_runtime.c',
  include_directories: test_include,
  link_with: support,
  link_args: simulated + stood_in + ['-Wl,--wrap=logind_new,--wrap=logind_free,--wrap=logind_release'],
  dependencies: [core_dep, cmocka],
  build_by_default: false,
), timeout: 300)

executable('client_driver', 'support/client_driver.c', dependencies: core_dep, build_by_default: false)

executable('store_server', 'support/store_server.c', dependencies: core_dep, build_by_default: false)

subdir('fuzz')
