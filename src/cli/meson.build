sources += files(
  'checks.c',
  'flags.c',
  'monitoring.c',
  'restore.c',
  'serve.c',
  'snapshot.c',
  'status.c',
  'version.c',
)
