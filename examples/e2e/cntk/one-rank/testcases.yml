backend: cntk
tags:
  - quick-cntk device == 'cpu'
timeout: 600

testCases:
  The run completes:
    patterns:
      - ^__COMPLETED__

  Each epoch ends as it did:
    patterns:
      - Finished Epoch[{{integer}} of {{integer}}]
      - ce = {{float,tolerance=0.1%}}
      - errs = {{float,tolerance=0.005}}
      - samples = {{integer}}
