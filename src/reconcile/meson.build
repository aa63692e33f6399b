sources += files(
  'backoff.c',
  'breaker.c',
  'diff.c',
  'executor.c',
  'finalizer.c',
  'limits.c',
  'plan.c',
  'queue.c',
  'reconciler.c',
  'server_rewrites.c',
  'update.c',
  'write_conflict.c',
)
