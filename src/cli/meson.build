sources += files(
  'checks.c',
  'flags.c',
  'restore.c',
  'serve.c',
  'snapshot.c',
  'status.c',
  'version.c',
)
