sources += files(
  'admission.c',
  'rules.c',
  'webhooks.c',
)
