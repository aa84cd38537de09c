import pytest

from ackline import InvalidInput
from ackline.dashboard import Dashboard


@pytest.mark.parametrize(
    "options", [{}, {"read_only": True}, {"password": "", "no_auth": True}, {"no_auth": True, "hosts": ["*"]}]
)
def test_it_cannot_be_made_open_by_accident(options):
    with pytest.raises(InvalidInput):
        Dashboard("prod", **options)


async def test_a_password_guards_every_page_and_action(rig, open_dashboard, dead):
    web = open_dashboard(password="pä:ss")
    for path in ("/", "/static/page.js", "/nowhere"):
        assert (await web.get(path)).status_code == 401
    for header in ("Basic !", "Basic", "Bearer x", "Basic YTpi"):
        assert (await web.post("/replay", data={"id": dead}, headers={"Authorization": header})).status_code == 401
    assert rig.find(dead).state == "dead"
    assert (await web.get("/", auth=("anyone", "pä:ss"))).status_code == 200


async def is_staff(request):
    return request.headers.get("x-role") == "staff"


@pytest.mark.parametrize("authorize", [is_staff, lambda request: "x-role" in request.headers])
async def test_authorize_decides(open_dashboard, authorize):
    web = open_dashboard(authorize=authorize)
    assert (await web.get("/")).status_code == 403
    assert (await web.get("/", headers={"X-Role": "staff"})).status_code == 200


@pytest.mark.parametrize(
    "host, status",
    [(host, 200) for host in ("127.0.0.1:1", "[::1]:8470", "LOCALHOST", "ops.example.com")]
    + [(host, 400) for host in ("other.example", "localhost.other.example", "a@localhost", "localhost/x", "[", "")],
)
async def test_only_known_hosts_are_served(open_dashboard, host, status):
    web = open_dashboard(no_auth=True, hosts=["Ops.Example.com:8443"])
    assert (await web.get("/", headers={"Host": host})).status_code == status


@pytest.mark.parametrize(
    "headers, state",
    [
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, "dead"),
        ({"Sec-Fetch-Site": "same-site"}, "dead"),
        ({"Origin": "http://localhost:9999"}, "dead"),
        ({"Origin": "null"}, "dead"),
        ({"Origin": "http://localhost:8470"}, "queued"),
        ({"Sec-Fetch-Site": "same-origin"}, "queued"),
    ],
)
async def test_only_its_own_pages_can_act(rig, web, dead, headers, state):
    await web.post("/replay", data={"id": dead}, headers=headers)
    assert rig.find(dead).state == state


@pytest.mark.parametrize("destination, status", [("document", 200), ("iframe", 403), ("script", 403), ("empty", 403)])
async def test_another_site_can_link_to_a_page_and_do_no_more(web, destination, status):
    reply = await web.get("/dead", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination})
    assert reply.status_code == status
    assert "default-src 'none'" in reply.headers["content-security-policy"]


async def test_read_only_offers_and_allows_no_change(rig, open_dashboard, dead):
    web = open_dashboard(no_auth=True, read_only=True)
    for path in ("/", "/causes", "/dead", f"/job?id={dead}"):
        page = (await web.get(path)).raise_for_status().text
        assert 'method="post"' not in page
        assert "Replay" not in page
    for action in ("replay", "correct", "discard", "cancel", "pause", "resume", "send", "stop"):
        assert (await web.post(f"/{action}", data={"id": dead, "type": "work"})).status_code == 403
    assert rig.find(dead).state == "dead"
