"""The interactive docs, in a real browser."""

from playwright.sync_api import expect


def opened(page, operation):
    page.goto("/docs")
    block = page.locator(f"#operations-models-{operation}")
    block.locator(".opblock-summary-control").click()
    block.get_by_text("Try it out").click()
    return block


def test_a_file_comes_first_and_is_clustered(page):
    block = opened(page, "fit_file")
    field = block.locator("input[type=file]")
    field.set_input_files({"name": "größe.csv", "mimeType": "", "buffer": b"a,b\n1,2\n9,8\n1,3\n"})
    assert field.bounding_box()["y"] < block.locator(".parameters").bounding_box()["y"]
    block.get_by_role("button", name="Execute").click()
    status = block.locator(".live-responses-table tbody .response-col_status")
    expect(status).to_have_text("201", timeout=30_000)


def test_the_docs_lead_to_the_upload_page_and_a_report(page):
    expect(opened(page, "get_report").get_by_placeholder("ref")).to_have_value("demo")
    expect(page.get_by_role("link", name="upload page")).to_have_attribute("href", "/")
    report = page.get_by_role("link", name="its report")
    expect(report).to_have_attribute("href", "/v1/models/demo/report")
