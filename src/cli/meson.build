sources += files(
  'checks.c',
  'flags.c',
  'install.c',
  'monitoring.c',
  'node.c',
  'restore.c',
  'serve.c',
  'snapshot.c',
  'status.c',
  'version.c',
)
