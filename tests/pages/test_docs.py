"""The interactive docs, in a real browser."""

from playwright.sync_api import expect


def opened(page, operation):
    block = page.locator(f"#operations-models-{operation}")
    block.locator(".opblock-summary-control").click()
    return block


def test_the_docs_cluster_a_file_and_lead_to_the_other_pages(page):
    page.goto("/docs")
    expect(page.get_by_text("upload page")).to_have_attribute("href", "/")
    expect(page.get_by_text("its report")).to_have_attribute("href", "/v1/models/demo/report")
    expect(opened(page, "get_report").get_by_placeholder("ref")).to_have_value("demo")

    block = opened(page, "fit_file")
    block.get_by_text("Try it out").click()
    field = block.locator("input[type=file]")
    field.set_input_files({"name": "größe.csv", "mimeType": "", "buffer": b"a,b\n1,2\n9,8\n1,3\n"})
    assert field.bounding_box()["y"] < block.locator(".parameters").bounding_box()["y"]
    block.locator("button.execute").click()
    expect(block.locator(".live-responses-table tbody .response-col_status")).to_have_text("201")
