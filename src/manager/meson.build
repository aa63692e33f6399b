sources += files(
  'api.c',
  'caches.c',
  'definitions.c',
  'desired_state.c',
  'expiry.c',
  'manager.c',
  'planners.c',
  'policy.c',
  'status.c',
  'steps.c',
  'upkeep.c',
  'virtual_cluster.c',
)
