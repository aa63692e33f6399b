sources += files(
  'conversion.c',
  'keys.c',
  'translators.c',
  'vcluster.c',
)
