sources += files(
  'download.c',
  'install.c',
  'kubebin.c',
)
