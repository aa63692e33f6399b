sources += files(
  'exec.c',
  'node_port.c',
  'restore_host.c',
  'restore_pod.c',
  'spool.c',
  'transfer.c',
)
