sources += files(
  'checks.c',
  'flags.c',
  'restore.c',
  'serve.c',
  'snapshot.c',
  'version.c',
)
