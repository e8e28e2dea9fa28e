tf: 1.15,2.2,2.7,latest
tags:
  - quick-keras
timeout: 600

testCases:
  The loss falls as it did:
    patterns:
      - ^Epoch {{integer}} of {{integer}}
      - loss = {{float,tolerance=0.1%}}

  The model is as good as it was:
    patterns:
      - ^Held out
      - loss = {{float,tolerance=0.1%}}
      - accuracy = {{float,tolerance=0.011}}
