sources += files(
  'childlog.c',
  'command.c',
  'go_settings.c',
  'process.c',
  'supervisor.c',
  'tunables.c',
)
