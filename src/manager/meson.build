sources += files(
  'api.c',
  'apply.c',
  'caches.c',
  'definitions.c',
  'desired_state.c',
  'expiry.c',
  'manager.c',
  'planners.c',
  'policy.c',
  'status.c',
  'steps.c',
  'virtual_cluster.c',
)
