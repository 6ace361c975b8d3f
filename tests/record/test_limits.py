"""Recording under a limit on addresses, which no sanitizer's runtime can live with."""
import resource

import harness
from recorded import RecordingCase, busy


def limit_addresses():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


class AddressLimit(RecordingCase):
    def test_threads_are_recorded(self):
        for options in (), ("--snapshot", "1M"):
            self.assertEqual(self.record(busy(), options=options, preexec_fn=limit_addresses).stderr, "")
            self.assertEqual(self.stats()["threads"], 4)


if __name__ == "__main__":
    harness.main()
