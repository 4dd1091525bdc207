#!/usr/bin/env python
from observe.cli import main

if __name__ == "__main__":
    main()
