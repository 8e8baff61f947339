a: &a {b: [010, 0x1F, 1_0.5, yes, ~], 'c''d': "e\x41\
  f"}
g:
  <<: [*a, {h: !!binary aGk=}]
  ? i
  : - |+
      j

    - >2-
       k
      l
  1e7: m # A comment.
    # Another.
n: o
  p
...
---
q: !!str 1
