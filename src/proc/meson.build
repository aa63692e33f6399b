sources += files(
  'childlog.c',
  'command.c',
  'process.c',
  'supervisor.c',
)
