sources += files(
  'admission.c',
  'breaker.c',
  'diff.c',
  'executor.c',
  'fight.c',
  'holds.c',
  'lessons.c',
  'plan.c',
  'queue.c',
  'reconciler.c',
  'update.c',
  'webhooks.c',
)
