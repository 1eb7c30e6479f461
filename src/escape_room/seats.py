from .agents import Factory as Factory
