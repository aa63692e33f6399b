sources += files(
  'foreign_objects.c',
  'host_survey.c',
  'overlay.c',
  'pod_diagnosis.c',
  'withdrawals.c',
)
