"""One small shop's feeds. `{0}` stands for its image host."""

MERCHANT_TSV = """\
id\ttitle\timage link\tadditional image link\tprice\tavailability\titem group id\tsize
01\tCoat & belt\t{0}/a.jpg\t{0}/w_9,h_9/b.jpg,{0}/c.jpg\t1299.00 USD\tin stock\tcoat\t38
02\tCoat & belt\t{0}/a.jpg\t\t1299.00 USD\tout_of_stock\tcoat\t40
03\tHat\t{0}/d.jpg\t\t9.50 USD\tIn Stock\t\t
"""

_ITEMS = """
<{item}>{extra}<g:id>01</g:id><title><![CDATA[Coat & belt]]></title>
  <g:image_link> {0}/a.jpg </g:image_link>
  <g:additional_image_link>{0}/w_9,h_9/b.jpg</g:additional_image_link>
  <g:additional_image_link>{0}/c.jpg</g:additional_image_link>
  <g:price>1299.00 USD</g:price><g:availability>in stock</g:availability>
  <g:shipping><g:country>US</g:country><g:price>4.95 USD</g:price></g:shipping>
  <g:item_group_id>coat</g:item_group_id><g:size>38</g:size>
</{item}>
<{item}><g:id>02</g:id><g:title>Coat &amp; belt</g:title><g:image_link>{0}/a.jpg</g:image_link>
  <g:price>1299.00 USD</g:price><g:availability>out_of_stock</g:availability>
  <g:item_group_id>coat</g:item_group_id><g:size>40</g:size>
</{item}>
<{item}><g:id>03</g:id><title>Hat</title><g:image_link>{0}/d.jpg</g:image_link>
  <g:price>9.50 USD</g:price><g:availability>in_stock</g:availability><g:size/>
</{item}>
"""
_NAMESPACE = 'xmlns:g="http://base.google.com/ns/1.0"'
MERCHANT_RSS = (
    f'<?xml version="1.0"?><rss version="2.0" {_NAMESPACE}><channel><title>Shop</title>'
    f"{_ITEMS.format('{0}', item='item', extra='')}</channel></rss>"
)
MERCHANT_ATOM = (
    f'<feed xmlns="http://www.w3.org/2005/Atom" {_NAMESPACE}><id>tag:shop</id>'
    f"{_ITEMS.format('{0}', item='entry', extra='<id>tag:entry</id>')}</feed>"
)
MERCHANT = {"feed.txt": MERCHANT_TSV, "rss.xml": MERCHANT_RSS, "atom.xml": MERCHANT_ATOM}

SHOPIFY_HEADERS = [
    "Handle,Title,Body (HTML),Tags,Option1 Name,Option1 Value,Option2 Name,Option2 Value,"
    "Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Price,Image Src,"
    "Image Position,Variant Image,Cost per item,Status\n",
    "URL handle,Title,Description,Tags,Option1 name,Option1 value,Option2 name,Option2 value,"
    "SKU,Inventory tracker,Inventory quantity,Price,Product image URL,"
    "Image position,Variant image URL,Cost per item,Status\n",
]
SHOPIFY_ROWS = """\
coat,Coat,"<p class=""x"">Warm,
and dry</p>","wool, new",Color,Red,Size,38,'0042,shopify,3,80.00,{0}/a.jpg,1,{0}/a.jpg,31,active
coat,,,,,Blue,,40,,shopify,0,85.00,{0}/b.jpg,2,{0}/b.jpg,31,
hat,Hat,,,Title,Default Title,,,,,0,9.50,{0}/e.jpg,1,,4,active
coat,,,,,,,,,,,,{0}/d.jpg,4,,,
coat,,,,,,,,,,,,{0}/c.jpg,3,,,
secret,Next season,,,Title,Default Title,,,,,0,9.50,{0}/f.jpg,1,,4,draft
"""
