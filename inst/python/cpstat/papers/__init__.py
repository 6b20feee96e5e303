"""Run the experiments of the two papers behind cpstat, and judge their claims."""
