"""The views of call stacks, with a thread that decodes ahead of them."""
import analysis
import harness


class DecodingAhead(harness.TestCase):
    def test_the_output_is_that_of_one_job(self):
        """The program's second thread makes the timeline survey the trace in the middle of its own pass."""
        recording = analysis.record(analysis.build("churn.c", "-O0", "-static"))
        for view in ("timeline", "--format=json"), ("calls", ), ("profile", "--weight=time"):
            one, two = (harness.retread(*view, "--jobs", jobs, recording).stdout for jobs in (1, 2))
            self.assertIn("churn", one)
            self.assertEqual(one, two)


if __name__ == "__main__":
    harness.main()
