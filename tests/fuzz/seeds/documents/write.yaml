before:
  data: {a: '{"at": "2030-01-01T00:00:00Z"}', b: "x,y"}
  status: {conditions: [{type: Ready, lastProbeTime: "2030-01-01T00:00:00Z"}], list: [1, 2]}
after:
  metadata:
    managedFields:
    - {manager: m, fieldsV1: {"f:status": {"f:conditions": {'k:{"type":"Ready"}': {"f:lastProbeTime": {}}}}}}
  data: {a: '{"at": "2030-01-01T00:00:01Z"}', b: "y,x"}
  status: {conditions: [{type: Ready, lastProbeTime: "2030-01-01T00:00:01Z"}], list: [2, 1]}
