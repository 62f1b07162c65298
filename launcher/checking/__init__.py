"""`pannier check`: tries the engine and the planner on each device of this machine."""
