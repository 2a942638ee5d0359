"""How an agent learns: the planner of refinements, their triggers, and the trial of skills."""
