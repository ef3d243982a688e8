"""Policy gradients on fresh rollouts."""
