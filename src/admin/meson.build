sources += files(
  'apply.c',
  'delete.c',
  'foreign_objects.c',
  'host_survey.c',
  'lifecycle.c',
  'overlay.c',
  'pod_diagnosis.c',
  'preview.c',
  'progress.c',
  'rollout.c',
  'tenant_lookup.c',
  'withdrawals.c',
)
