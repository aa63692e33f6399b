sources += files(
  'childlog.c',
  'command.c',
  'go_settings.c',
  'process.c',
  'shared_library.c',
  'supervisor.c',
  'tunables.c',
)
