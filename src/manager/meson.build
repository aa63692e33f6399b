sources += files(
  'api.c',
  'apply.c',
  'caches.c',
  'definitions.c',
  'delete.c',
  'desired_state.c',
  'expiry.c',
  'manager.c',
  'policy.c',
  'status.c',
  'upgrade_hold.c',
  'virtual_cluster.c',
)
