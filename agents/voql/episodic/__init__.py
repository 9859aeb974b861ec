"""The paper's own form: one function for each step, refitted backwards before each episode."""
