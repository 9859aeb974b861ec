from neural_voql.cli import main

raise SystemExit(main())
