sources += files(
  'ask.c',
  'changes.c',
  'churn.c',
  'churn_table.c',
  'kinds.c',
  'ledger.c',
  'noise.c',
  'routine.c',
)
