site_name: pointfill
theme: readthedocs
validation:
  anchors: warn
nav:
  - index.md
  - Using it:
      - scans.md
      - scenes.md
      - cameras.md
      - segmentation.md
      - outputs.md
      - robots.md
      - grasps.md
      - meshes.md
      - adaptation.md
      - viewer.md
      - formats.md
      - api.md
      - limits.md
  - Models:
      - models/index.md
      - models/pocketfield.md
      - models/hyperpocket.md
      - models/hyperpocket-chair.md
      - models/mspcn.md
      - models/credits.md
  - Research:
      - data.md
      - training.md
      - evaluation.md
      - datasets.md
      - metrics.md
      - pytorch3d.md
      - papers.md
      - experiments.md
  - speed.md
  - code.md
