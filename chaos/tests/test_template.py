import pytest

from redquake_chaos.actors.python.template import Template


def test_a_late_answer_after_ctrl_c_is_not_taken_for_an_exit_code(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    template = Template(is_real=False, learns=False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(template._channel, "receive", interrupt)
        template.catch_up([__file__])
    sent = []
    monkeypatch.setattr(template._channel, "send", lambda request, **_: sent.append(request))

    assert template.reap(7) == -9
    assert [request.pid for request in sent] == [7]
