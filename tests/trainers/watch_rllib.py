"""Runs train_rllib.py, and fails unless each update reaches a runner in another process.

It starts Ray, so test_rllib.py runs it behind the loopback wrapper. The first argument is `alone`,
or `cluster` to start a one-machine cluster and hand its address to a second run of this file.
"""

import os
import secrets
import subprocess
import sys

import train_rllib

from tests.trainers.support import assert_all_moved


def remote_weights(algorithm):
    def look(runner):
        (module,) = runner.module.as_multi_rl_module().values()
        return os.getpid(), {name: value.data.clone() for name, value in module.named_parameters()}

    ((process, found),) = algorithm.env_runner_group.foreach_env_runner(
        look, local_env_runner=False
    )
    assert process != os.getpid()
    return found


def watched(configure):
    def look_around(train, algorithm):
        before = remote_weights(algorithm)
        result = train(algorithm)
        assert_all_moved(before, remote_weights(algorithm))
        updates.append(result)
        return result

    def configure_and_watch(*given):
        config = configure(*given)
        train = config.algo_class.train
        config.algo_class.train = lambda algorithm: look_around(train, algorithm)
        return config.fault_tolerance(restart_failed_env_runners=False)

    return configure_and_watch


if __name__ == "__main__":
    where, *line = sys.argv[1:]
    if where == "cluster":
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # for the cluster and its client alike
        with train_rllib.started_ray(None, runners=1):
            import ray

            address = f"--address={ray.get_runtime_context().gcs_address}"
            subprocess.run(
                [sys.executable, "-m", __spec__.name, "joined", *line, address], check=True
            )
            assert len(ray._private.state.jobs()) == 2
    else:
        updates = []
        train_rllib.configure = watched(train_rllib.configure)
        train_rllib.main(line)
        assert updates
