import demo


def test_the_demo_prints_three_timings_and_a_monitor_table(capsys):
    demo.main()
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines if line.endswith(" ms")] == [
        "224x224",
        "160x288",
        "320x320",
    ]
    assert any(
        line.startswith("stem_conv_output") and "(1, 64, 160, 160)" in line for line in lines
    )
    assert lines[-1].startswith("scores_output")
