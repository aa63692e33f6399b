cmocka = dependency('cmocka', required: false, disabler: true)
test_include = include_directories('.')

support = static_library('support',
  'support/expect.c',
  'support/folder.c',
  'support/sync_fixture.c',
  'support/keeping.c',
  'support/load.c',
  'support/requests.c',
  'support/world.c',
  'support/world_clock.c',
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
  'churn',
  'datadir',
  'egress',
  'db',
  'grpc',
  'flags',
  'pki',
  'relay',
  'config',
  'cron',
  'diff',
  'kubeconfig',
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
  'cronjob',
  'disruption',
  'election',
  'executor',
  'hpa',
  'kinds',
  'owners',
  'manager',
  'private_nodes',
  'pod_sync',
  'published',
  'service_sync',
  'dns',
  'pod_translate',
  'job',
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
                    'kube_send', 'kube_cancel']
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

executable('client_driver', 'support/client_driver.c', dependencies: core_dep, build_by_default: false)

executable('store_server', 'support/store_server.c', dependencies: core_dep, build_by_default: false)

subdir('fuzz')
