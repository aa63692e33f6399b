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
  'support/world_random.c',
  'support/world_store.c',
  'support/world_wire.c',
  include_directories: test_include,
  dependencies: [core_dep, cmocka],
  build_by_default: false,
)

# Each is tests/unit/NAME_test.c.
units = [
  'annotations',
  'base',
  'budget',
  'churn',
  'datadir',
  'egress',
  'db',
  'grpc',
  'flags',
  'pki',
  'pod_rules',
  'relay',
  'supervisor',
  'config',
  'cron',
  'diff',
  'dns_name',
  'kubeconfig',
  'saved_forms',
  'node_files',
  'node_inputs',
  'node_pressure',
  'tree_copy',
  'kubeconfig_edit',
  'url',
  'why',
  'settings',
  'changeover',
  'choices',
  'yaml',
]

# These run in the simulated world of support/world.h.
simulations = [
  'admission',
  'streams',
  'copy_limits',
  'cronjob',
  'dns_clients',
  'drains',
  'hostnames',
  'disruption',
  'election',
  'executor',
  'hpa',
  'kinds',
  'leftovers',
  'retention',
  'owners',
  'ownership',
  'manager',
  'patterns',
  'removal',
  'withdrawals',
  'private_nodes',
  'pod_sync',
  'pod_faults',
  'marks',
  'published',
  'service_sync',
  'sparse_cache',
  'dns',
  'pod_translate',
  'job',
  'replay',
  'volumes',
  'vpa',
  'signing',
  'endpoints',
  'garbage',
  'quota',
  'upkeep',
  'namespace',
  'workloads',
]
simulated = []
foreach function : ['clock_now', 'clock_monotonic', 'timer_start', 'timer_stop', 'loop_offload',
                    'kube_send', 'kube_cancel', 'getrandom']
  simulated += ['-Wl,--wrap=' + function, '-Wl,--undefined=__wrap_' + function]
endforeach

foreach name : units + simulations
  test(name, executable(name + '_test', 'unit/' + name + '_test.c',
    include_directories: test_include,
    link_with: support,
    link_args: name in simulations ? simulated : [],
    dependencies: [core_dep, cmocka],
    build_by_default: false,
  ), timeout: 300)
endforeach

test('namespace_scale', executable('namespace_scale_test', 'unit/namespace_scale_test.c',
  include_directories: test_include,
  link_with: support,
  link_args: simulated + ['-Wl,--wrap=cache_peek'],
  dependencies: [core_dep, cmocka],
  build_by_default: false,
), timeout: 300)

# The pods' life, on the simulated runtime of support/sim_runtime.h.
stood_in = []
foreach function : ['grpc_client_call', 'volumes_prepare', 'volumes_release', 'volumes_rejection',
                    'volumes_are_ready', 'volumes_are_released',
                    'eviction_message', 'eviction_pressure', 'machine_capacity',
                    'machine_allocatable', 'machine_addresses', 'pod_network_dns', 'setup_container',
                    'setup_termination_log', 'cgroups_set_pod', 'cgroups_remove_pod',
                    'cgroups_balance']
  stood_in += '-Wl,--wrap=' + function
endforeach

test('pod_life', executable('pod_life_test', 'unit/pod_life_test.c', 'support/sim_node.c',
  'support/sim_runtime.c',
  include_directories: test_include,
  link_with: support,
  link_args: simulated + stood_in,
  dependencies: [core_dep, cmocka],
  build_by_default: false,
), timeout: 300)

executable('client_driver', 'support/client_driver.c', dependencies: core_dep, build_by_default: false)

executable('store_server', 'support/store_server.c', dependencies: core_dep, build_by_default: false)

subdir('fuzz')
