sources += files(
  'family.c',
  'pods.c',
  'registry.c',
  'root_ca.c',
  'service_account.c',
)
