before: {spec: {v: [1], text: "[1]"}}
after: {spec: {v: {k: 1}, text: "{}"}}
