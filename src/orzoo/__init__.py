"""Operations-research problems as reinforcement-learning environments."""
