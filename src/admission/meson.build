sources += files(
  'admission.c',
  'webhooks.c',
)
