backend: cntk
tags:
  - mpi-cntk device == 'cpu'
timeout: 600

testCases:
  The ranks meet:
    patterns:
      - ^MPI Rank {{integer}}
      - rank {{integer}} of {{integer}}

  Each rank completes:
    patterns:
      - "^MPI Rank {{integer}}: __COMPLETED__"

  Each epoch ends as it did, on each rank:
    patterns:
      - ^MPI Rank {{integer}}
      - Finished Epoch[{{integer}} of {{integer}}]
      - ce = {{float,tolerance=0.1%}}
      - errs = {{float,tolerance=0.005}}
      - samples = {{integer}}
